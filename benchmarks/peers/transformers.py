"""`generate` of Hugging Face's transformers."""

import torch
import transformers

from benchmarks.completions import COMPLETIONS, NEW_TOKENS, PROMPT_TOKENS, SMOLLM2
from benchmarks.timing import Result, measure


def sample(prompts: int, precision: str, repeats: int) -> Result:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = transformers.LlamaConfig.from_dict(SMOLLM2.to_json() | {"eos_token_id": None})
    model = transformers.LlamaForCausalLM(config).to(device, getattr(torch, precision)).eval()
    tokens = torch.randint(SMOLLM2.vocabulary, (prompts, PROMPT_TOKENS), device=device)

    def complete(new_tokens: int = NEW_TOKENS) -> int:
        options = {"do_sample": True, "top_k": 0, "num_return_sequences": COMPLETIONS // prompts}
        rows = model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=new_tokens, **options)
        return len(rows.cpu()[:, PROMPT_TOKENS + new_tokens - 1])

    return measure(complete, repeats, warm_up=lambda: complete(2))
