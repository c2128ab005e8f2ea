import json

import pytest

from maze_jax.main import main
from tests.alphamaze.jobs import MODEL, words_for
from tests.support import read_lines


@pytest.fixture(scope="session")
def golden(shared):
    return read_lines(shared / "alphamaze/golden.jsonl")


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


@pytest.fixture(scope="session")
def half_trained(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("sft")
    assert main(words_for("sft", workdir, MODEL, {"steps": 500})) == 0
    return workdir
