import contextlib
import gc
import importlib.metadata
import json
import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_platforms", "cpu")

# Most of the suite's time is compiling, which these flags halve. Set XLA_FLAGS, even to nothing, to do without them.
OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * (importlib.metadata.version("jaxlib") == "0.10.2")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1" + OLD_EMITTERS)
os.environ.setdefault("PJRT_NPROC", "1")  # The suite's processes have a core each.
gc.set_threshold(50_000, 20, 100)  # Tracing makes millions of objects, and few cycles.


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(request, tmp_path_factory):
    """One cache for this process and those that it starts."""
    cache = getattr(request.config, "cache", None)
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if not folder:
        folder = cache.mkdir("jax") if cache else tmp_path_factory.mktemp("jax")
    os.environ |= {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_PLATFORMS": "cpu"}
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # Where a user's own runs are recorded.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    jax.devices()  # Else the first verb that a test calls would choose their number.


@pytest.fixture(scope="module", autouse=True)
def unload_programs():
    """Each compiled kernel takes memory mappings, of which Linux gives a process 65,530."""
    yield
    jax.clear_caches()
    gc.collect()


@contextlib.contextmanager
def without_optimisation():
    """Compiles in 40 % less time, here and in the processes that we start, programs that run more slowly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        try:
            yield
        finally:
            jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def unoptimised():
    """For a test that compiles much and computes little."""
    with without_optimisation():
        yield


@pytest.fixture(scope="module")
def unoptimised_module():
    """The same for a whole file, so that its fixtures round as its tests do."""
    with without_optimisation():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of released data and reference fixtures, which is not part of the repository."""
    folder = Path(os.environ.get("MAZE_JAX_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        reason = f"needs {folder}; set MAZE_JAX_SHARED"
        (pytest.fail if os.environ.get("MAZE_JAX_REQUIRE_SHARED") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def learnt(tmp_path_factory):
    """A short run of the main job, which is right more often than not."""
    from maze_jax.main import main
    from tests.support import as_flags

    workdir = tmp_path_factory.mktemp("learnt")
    changes = {
        "steps": 1200,
        "model.width": 32,
        "data.families": "3x4-rivers",
        "data.horizons": "1,2",
        "data.eval_size": 300,
    }
    assert main(["--config=configs/seq.py", f"--workdir={workdir}", *as_flags(changes)]) == 0
    return workdir


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    """A random Qwen2 in bfloat16, with a small byte-level tokenizer and a chat template like R1's."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import tokenizers

    from maze_jax.alphamaze.text import strings

    folder = tmp_path_factory.mktemp("qwen")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    text = [strings.instruction("bars"), *strings.added_tokens((3, 3), "bars")]
    tokenizer.train_from_iterator(text, vocab_size=400, min_frequency=1, special_tokens=["<s>", "</s>"])
    template = "{{ bos_token }}User: {{ messages[0].content }}{% if add_generation_prompt %} Bot:<think>\n{% endif %}"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer._tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    ).save_pretrained(folder)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    listed = {str(number): {"content": token, "special": True} for number, token in enumerate(["<s>", "</s>"])}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"added_tokens_decoder": listed}))
    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(vocab_size=408, num_hidden_layers=2, rope_theta=500.0, eos_token_id=1, **sizes)
    torch.manual_seed(0)
    model = transformers.Qwen2ForCausalLM(config)
    for parameter in model.parameters():  # Biases and norms too, which start at constants.
        torch.nn.init.normal_(parameter, std=0.3)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""
    from maze_jax.main import main
    from tests.support import Outcome

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
