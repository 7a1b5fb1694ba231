"""Writes transformers' predictions in the format of --kl-divergence-base. Run by test_transformers.py.

transformers_logits.py random FOLDER [NAME...] saves each case as FOLDER/NAME, with FOLDER/NAME.logits beside it.
transformers_logits.py real MODEL OUTPUT predicts a text with the model in the folder MODEL.
"""

import copy
import json
import struct
import sys
from pathlib import Path

import torch
import transformers
from cases import CASES
from checkpoints import byte_tokenizer, save
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

CONTEXT = 256
TEXT = " ".join(f"On day {n} the keeper of the lighthouse counted {n * n % 17} ships, and slept." for n in range(40))


def distribution(name, tensor, family):
    """A mean and a spread that give about unit gain and sharp attention, so that every part shows in the logits."""
    if family.startswith("gemma4") and "q_norm" in name:
        return 0.3, 0.1  # its scores are not divided by the root of the head size
    if "norm" in name or name.endswith(("layer_scalar", "per_expert_scale")):
        return round(tensor.mean().item()), 0.3  # some families store a gain, and others its excess over 1
    special = {"A_log": (-2, 1), "sinks": (3, 1), "router.scale": (12, 3), "correction_bias": (0, 0.1)}
    if family == "gpt_oss":  # its experts are stored transposed, and must reach the clamp at 7
        special |= {"gate_up_proj": (0, 0.35), "down_proj": (0, 0.01)}
    for ending, result in special.items():
        if name.endswith(ending):
            return result
    return 0, tensor.shape[-1] ** -0.5 * (
        2 if "q_proj" in name or "q_b_proj" in name else 1
    ) if tensor.dim() > 1 else 0.3


def pack_experts(model):
    """Gives the experts values that MXFP4 holds, and returns the tensors that store them."""
    packed = {}
    for name, tensor in model.state_dict().items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            shape = (tensor.shape[0], tensor.shape[2], tensor.shape[1] // 32)
            least = 122 if "gate_up" in name else 117
            blocks = packed[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = packed[f"{name}_scales"] = torch.randint(least, least + 3, shape, dtype=torch.uint8)
            tensor.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
    return packed


def draft_layer(weights, config):
    """transformers has no MTP layer, so this one is the last layer's shapes with other values."""
    last, width = f".layers.{config.num_hidden_layers - 1}.", config.hidden_size
    layer = {f"mtp.layers.0.{name.split(last)[1]}": value.flip(0) for name, value in weights.items() if last in name}
    norms = {
        f"mtp.{name}.weight": torch.randn(width) / 3 for name in ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"]
    }
    return layer | norms | {"mtp.fc.weight": torch.randn(width, 2 * width) / width**0.5}


def save_random(folder, case):
    case = copy.deepcopy(case)
    stored = case.pop("stored", [])
    config = transformers.AutoConfig.for_model(**case)
    kind = transformers.AutoModelForImageTextToText if "text_config" in case else transformers.AutoModelForCausalLM
    model = kind.from_config(config, attn_implementation="eager", experts_implementation="eager").eval()
    for name, tensor in model.state_dict().items():
        tensor.normal_(*distribution(name, tensor, config.model_type))
    packed = pack_experts(model) if "mxfp4" in stored else {}
    model.save_pretrained(folder, max_shard_size="1GB" if stored else "1MB", save_original_format="fused" not in stored)
    if stored:
        weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
        weights = {name: value for name, value in weights.items() if f"{name}_blocks" not in packed} | packed
        draft = draft_layer(weights, config.get_text_config()) if "mtp" in stored else {}
        save_file(weights | draft, folder / "model.safetensors")
    if packed:
        settings = json.loads((folder / "config.json").read_text())
        save({"config.json": settings | {"quantization_config": {"quant_method": "mxfp4"}}}, folder)
    save({"tokenizer.json": byte_tokenizer()}, folder)
    return model


def predict(model, tokens, output):
    predictions = model(tokens[None], use_cache=False).logits[0, CONTEXT // 2 : -1].double().log_softmax(-1)
    size = predictions.shape[1]
    with open(output, "wb") as file:
        file.write(b"_logits_" + struct.pack(f"<3i{CONTEXT}i", CONTEXT, size, 1, *tokens.tolist()))
        for row in predictions:
            low = max(row.min(), row.max() - 16)
            scale = (row.max() - low) / 65535
            codes = ((row - low) / scale).round().clamp(min=0).numpy().astype("<u2")
            file.write(struct.pack("<2f", scale, low) + codes.tobytes() + bytes(size % 2 * 2))


@torch.no_grad()
def main(mode, folder, *rest):
    if mode == "real":
        tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(folder)(TEXT).input_ids[:CONTEXT])
        predict(transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokens, *rest)
        return
    torch.set_num_threads(1)
    for name in rest or CASES:
        torch.manual_seed(1)
        model = save_random(Path(folder, name), CASES[name])
        predict(model, torch.randint(3, 256, (CONTEXT,)), Path(folder, f"{name}.logits"))


if __name__ == "__main__":
    main(*sys.argv[1:])
