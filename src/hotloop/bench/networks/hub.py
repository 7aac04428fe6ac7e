"""Published image and text models, by their name on the Hugging Face Hub or from a folder."""

from typing import Any

import torch

from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError

TOKENS, PIXELS = 128, 224


def load_published(name: str) -> tuple[Any, dict[str, Any]]:
    """With one random image or sequence. Only safetensors are read, and no code from the Hub is run."""
    try:
        import transformers
    except ImportError:
        raise HotloopError(
            f"hub:{name}: needs the package transformers. Install the extra `hub` (docs/install.md)."
        ) from None
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        model = kind.from_pretrained(name, use_safetensors=True, dtype=torch.float32)
    except Exception as error:
        raise HotloopError(f"hub:{name}: {describe(error)}. Check the name and the network.") from None
    model.config.use_cache = False
    if model.main_input_name == "pixel_values":
        size = getattr(config, "image_size", PIXELS)
        return model, {"pixel_values": torch.randn(1, getattr(config, "num_channels", 3), size, size)}
    if model.main_input_name == "input_ids" and not config.is_encoder_decoder:
        words = torch.randint(config.vocab_size, (1, TOKENS))
        return model, {"input_ids": words, "attention_mask": torch.ones_like(words)}
    raise HotloopError(
        f"hub:{name}: its inputs cannot be made up. Load it in a FILE.py:FUNCTION of your own."
    )
