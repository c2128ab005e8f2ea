import gc
import importlib.metadata
import json
import os
from pathlib import Path

import filelock
import jax
import pytest

from maze_jax.main import main
from tests.support import LEARNT, Outcome, as_flags, compilations, optimised

# Most programs here compile for longer than they run, so XLA does not optimise them, which compiles three times as
# fast. A test that computes much asks for the `optimised` fixture, and gets level 1.
XLA_FLAGS = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if importlib.metadata.version("jaxlib") == "0.10.2":
    XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)

# Each of the suite's processes has one core.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(50_000, 20, 100)  # Tracing makes millions of objects, and few cycles.

MAPPINGS = Path("/proc/self/maps")
MAX_MAPPINGS = 35_000  # Linux gives a process 65,530.


def configure_jax(name, value):
    """Sets an option in this process and in those that it starts."""
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)


configure_jax("jax_platforms", "cpu")
configure_jax("jax_disable_most_optimizations", True)
configure_jax("jax_persistent_cache_min_compile_time_secs", 0.0)
configure_jax("jax_traceback_in_locations_limit", 0)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(request, tmp_path_factory):
    """Gives all workers, and the processes that they start, one cache of compiled programs."""
    cache = getattr(request.config, "cache", None)
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if not folder:
        folder = cache.mkdir("jax") if cache else tmp_path_factory.mktemp("jax")
    configure_jax("jax_compilation_cache_dir", str(folder))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # Where a user's own runs are recorded.
    jax.devices()  # Else the first verb that a test calls would choose their number.
    gc.freeze()  # The modules that were imported need no further collecting.


@pytest.fixture(autouse=True)
def unload_programs():
    """Keeps traced and compiled programs for later tests, until their kernels hold too many memory mappings."""
    with compilations() as compiled:
        yield
    if compiled["requests"] and MAPPINGS.exists() and MAPPINGS.read_bytes().count(b"\n") > MAX_MAPPINGS:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(name="optimised")
def optimised_test():
    with optimised():
        yield


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """Returns a function that trains a named run once for all workers, and returns its folder. Tests only read it."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def train(name, config, changes):
        workdir = root / name
        with filelock.FileLock(root / f"{name}.lock"), optimised():
            if not (workdir / "result.json").exists():
                assert main([f"--config={config}", f"--workdir={workdir}", *as_flags(changes)]) == 0
        return workdir

    return train


@pytest.fixture(scope="session")
def shared():
    """The folder of released data and reference fixtures, which is not part of the repository."""
    folder = Path(os.environ.get("MAZE_JAX_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        reason = f"needs {folder}; set MAZE_JAX_SHARED"
        (pytest.fail if os.environ.get("MAZE_JAX_REQUIRE_SHARED") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def learnt(trained_once):
    """A short run of the main job, which is right more often than not."""
    return trained_once("learnt", "configs/seq.py", LEARNT)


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

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
