site_name: maze-jax
site_description: Maze worlds and the neural networks that learn them, in JAX
use_directory_urls: false  # The built manual opens from a folder, without a server.
exclude_docs: hooks.py
hooks: [docs/hooks.py]
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # The source is parsed and never imported, so the build needs no JAX.
            docstring_style: google
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Getting started:
      - Home: index.md
      - Installation: BUILD.md
      - Tutorial: tutorial.md
      - Your own world: own-world.md
      - The browser page: page.md
  - Guides:
      - World models:
          - Write your own model: own-model.md
          - Use your own mazes: worlds.md
          - Read and generate data: data.md
          - Compare models: comparing.md
          - Look inside a model: memory.md
          - Predict the final map: frame-model.md
          - Plan and play: playing.md
          - Share a model: sharing.md
      - The hidden game:
          - Score a player: game.md
          - Train the explorer: explorer.md
          - Generate the game's stages: stages.md
          - Use Gymnasium or gymnax: adapters.md
      - Language models:
          - Score a language model: language-models.md
          - Train with SFT and GRPO: alphamaze.md
          - Attach a spatial memory: lm-memory.md
      - Training:
          - Manage runs: runs.md
          - Use a GPU or TPU: accelerators.md
          - Launch on a cluster: launch.md
          - Choose the number of chips: scaling.md
  - Results:
      - Overview and world models: results.md
      - Spatial memory at a small size: laptop.md
      - Players and planning: game-results.md
      - Language models: language-results.md
      - Speed: performance.md
  - Reference:
      - Commands: commands.md
      - Configs: config.md
      - Python:
          - Overview: library.md
          - maze_jax: api.md
          - Environments: api-env.md
          - Models and configs: api-models.md
      - Worlds:
          - Mazes: environment.md
          - Grid worlds: grid-worlds.md
      - Models:
          - cellular: cellular.md
          - Transformers: models.md
      - Changelog: CHANGELOG.md
  - Contributing:
      - Architecture: architecture.md
      - Extending the package: extending.md
