"""Converts small random checkpoints with llama.cpp's converter. Run by test_upstream_files.py.

upstream_converter.py SOURCE DIRECTORY [NAME...] writes NAME.gguf and transformers' NAME.logits into DIRECTORY, for each
name of CONVERSIONS. SOURCE is a llama.cpp source tree.
"""

import importlib
import json
import re
import shutil
import sys
from pathlib import Path

import torch
import transformers
from cases import CONVERSIONS
from checkpoints import CONFIG, byte_tokenizer, save
from safetensors.torch import load_file, save_file
from transformers_logits import CONTEXT, predict, save_random

HADAMARD_BLOCK_SIZE = 32
FP8_MAX = 448


def pop_weights(directory):
    weights = {}
    for path in list(directory.glob("model*.safetensors*")):
        if path.suffix == ".safetensors":
            weights |= {name: tensor.clone() for name, tensor in load_file(path).items()}
        path.unlink()
    return weights


def is_projection(name):
    return re.search(r"(_proj|in_proj_qkv|in_proj_z|lm_head)\.weight$", name)


def fold_hadamard(directory):
    """Rotates the projections and the embedding, which changes no logit, and writes the manifest that says so."""
    weights, signs, roles = pop_weights(directory), {}, {}
    matrix = torch.ones(1, 1)
    while len(matrix) < HADAMARD_BLOCK_SIZE:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, matrix)
    for name, tensor in weights.items():
        is_embedding = name.endswith("embed_tokens.weight")
        if is_projection(name) or is_embedding:
            width = tensor.shape[-1]
            vector = signs.setdefault(width, torch.randint(2, (width,)) * 2 - 1)
            weights[name] = ((tensor * vector).reshape(-1, HADAMARD_BLOCK_SIZE) @ matrix).reshape(tensor.shape)
            stack_name = re.sub(r"experts\.\d+", "experts", name)
            roles[stack_name] = "inverse-after-lookup" if is_embedding else "fold-before-matmul"
    save_file(weights, directory / "model.safetensors")
    is_tied = "lm_head.weight" not in weights
    transform = {"name": "normalized-signed-sylvester-walsh-hadamard", "sign_mode": "explicit"}
    manifest = {
        "kind": "hadamard-weight-fold",
        "status": "requires-matching-runtime",
        "schema_version": 3 if is_tied else 2,
        "tied_output": is_tied,
        "transform": transform | {"block_size": HADAMARD_BLOCK_SIZE},
        "signs": {width: vector.tolist() for width, vector in signs.items()},
        "tensors": [{"name": name, "axis": -1, "role": role} for name, role in roles.items()],
    }
    save({"hadamard_packing.json": manifest}, directory)


def quantize_to_fp8(directory, strategy):
    """Stores the projections as FP8, with KV cache scales. Returns the model that has the rounded weights."""
    weights, quantized = pop_weights(directory), {}
    for name, tensor in weights.items():
        if not is_projection(name) or name == "lm_head.weight":
            continue
        scale = (tensor.abs().amax(1, keepdim=True) if strategy == "channel" else tensor.abs().max()[None]) / FP8_MAX
        codes = (tensor / scale).to(torch.float8_e4m3fn)
        weights[name] = codes.float() * scale
        quantized |= {name: codes, f"{name}_scale": scale}
        if found := re.fullmatch(r"(.*self_attn\.([kv])_proj)\.weight", name):
            quantized[f"{found[1]}.{found[2]}_scale"] = torch.tensor([0.3])
    save_file(weights, directory / "model.safetensors")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        directory, attn_implementation="eager", experts_implementation="eager"
    )
    (directory / "model.safetensors").unlink()  # the model may map it
    save_file(weights | quantized, directory / "model.safetensors")
    group = {"weights": {"type": "float", "num_bits": 8, "strategy": strategy}}
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": {"0": group}}
    config = json.loads((directory / "config.json").read_text())
    save({"config.json": config | {"quantization_config": settings}}, directory)
    return model


def make_tokenizer():
    """Has a token for every row of the embedding, since the converter drops Gemma's other rows."""
    tokenizer = byte_tokenizer()
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"<{index}>": index for index in range(len(vocabulary), CONFIG["vocab_size"])}
    return tokenizer | {"added_tokens": []}


def write_byte_vocabulary(model):
    """Replaces the converter's `set_vocab`, which knows only published tokenizers."""
    model.gguf_writer.add_tokenizer_model("gpt2")
    model.gguf_writer.add_tokenizer_pre("gpt-2")
    model.gguf_writer.add_token_list(list(make_tokenizer()["model"]["vocab"]))
    model.gguf_writer.add_token_merges(["a b", "ab c"])


@torch.no_grad()
def main(source, output_directory, *names):
    sys.path.insert(0, source)
    converter = importlib.import_module("convert_hf_to_gguf")
    get_model_class = converter.get_model_class

    def get_patched_class(*arguments, **options):
        model_class = get_model_class(*arguments, **options)
        # A new subclass each time, since the converter keeps its flags in the class.
        members = {"model_arch": model_class.model_arch, "set_vocab": write_byte_vocabulary}
        return type(model_class.__name__, (model_class,), members)

    converter.get_model_class = get_patched_class
    torch.set_num_threads(1)
    for name in names or CONVERSIONS:
        case, variant = CONVERSIONS[name]
        directory = Path(output_directory, name)
        torch.manual_seed(1)
        model = save_random(directory, case)
        save({"tokenizer.json": make_tokenizer()}, directory)
        flags = ["--outtype", "f32"]
        if "fp8" in variant:
            model, flags = quantize_to_fp8(directory, "channel" if "channel" in variant else "tensor"), []
        if "rotated" in variant:
            fold_hadamard(directory)
        if "fused" in variant:
            flags += ["--fuse-qkv"] + ["--fuse-gate-up-exps"] * (
                "shared_expert_intermediate_size" in case.get("text_config", case)
            )
        if "mtp" not in case.get("stored", []) and "linear_num_key_heads" in case:
            flags += ["--no-mtp"]
        predict(model, torch.randint(3, 256, (CONTEXT,)), Path(f"{directory}.logits"))
        sys.argv = ["convert", str(directory), "--outfile", f"{directory}.gguf", *flags]
        converter.main()
        shutil.rmtree(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
