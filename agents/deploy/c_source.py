"""Writes a policy as C99, by following one call of it and turning each operation into a loop.

The numbers that depend on the observation live in one array on the stack, `v`. A tensor of them is
known by the places of its elements there, so slicing and joining need no code.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import UserError
from ..records.atomic import write_text
from .export import Standalone, duties, interface

MOVES = {
    "alias", "cat", "clone", "detach", "expand", "index", "select", "slice", "split",
    "split_with_sizes", "squeeze", "stack", "t", "unsqueeze", "view", "_unsafe_view",
}  # fmt: skip
FORMULAS = {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}",
    "relu": "{0} > 0 ? {0} : 0", "tanh": "tanhf({0})", "sigmoid": "1 / (1 + expf(-{0}))",
    "maximum": "fmaxf({0}, {1})", "minimum": "fminf({0}, {1})", "round": "rintf({0})",
    "clamp": "fminf(fmaxf({0}, {1}), {2})", "eq": "{0} == {1}", "le": "{0} <= {1}",
    "softplus": "{0} * {1} > {2} ? {0} : log1pf(expf({0} * {1})) / {1}",
    "where": "{0} > 0 ? {1} : {2}", "masked_fill": "{1} > 0 ? {2} : {0}",
}  # fmt: skip
PRODUCT = """for (int j = 0; j < {outputs}; j++) {{
    float sum = 0;
    for (int i = 0; i < {inputs}; i++) sum += {x} * {weight};
    v[{start} + j] = sum + {bias};
}}"""
LARGEST = """for (int j = 0; j < {rows}; j++) {{
    int best = 0;
    for (int i = 1; i < {size}; i++) if ({x} > {at_best}) best = i;
    {result}
}}"""
LOG_SOFTMAX = """float sum = 0;
    for (int i = 0; i < {size}; i++) sum += expf({x} - {at_best});
    for (int i = 0; i < {size}; i++) v[{start} + j * {size} + i] = {x} - {at_best} - logf(sum);"""

LAYER_NORM = """{{
    float mean = 0, variance = 0;
    for (int i = 0; i < {size}; i++) mean += {x} / {size};
    for (int i = 0; i < {size}; i++) variance += ({x} - mean) * ({x} - mean) / {size};
    for (int i = 0; i < {size}; i++)
        v[{start} + i] = ({x} - mean) / sqrtf(variance + {eps}f) * {weight} + {bias};
}}"""
# The guard tests a float's bits, since -ffast-math would drop a call of isfinite.
GUARD = """for (int i = 0; i < {inputs}; i++) {{
    uint32_t bits;
    memcpy(&bits, observation + i, sizeof bits);
    if ((bits & 0x7f800000) == 0x7f800000) {{
        bits = 0x7fc00000;
        for (int j = 0; j < {actions}; j++) memcpy(action + j, &bits, sizeof bits);
        return 1;
    }}
}}"""
NOT_FINITE = (
    "It returns 0. If a reading is not finite, it returns 1, fills action with NaN, and changes "
    "nothing else"
)


class Statement(NamedTuple):
    code: str
    reads: set[int]
    writes: range


class Translator(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[int, tuple[Tensor, Tensor]] = {}  # by id: the tensor, and its places
        self.statements: list[Statement] = []
        self.tables: dict[str, str] = {}  # by name
        self.size = 0
        self.reads = set[int]()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        name = op.overloadpacket.__name__
        first = args[0] if args and isinstance(args[0], list | tuple) else args[:1]
        varying = [id(x) in self.places for x in (*first, *args[1:])]
        if not any(varying):
            return result
        if name == "softplus":
            defaults = (1.0, 20.0)  # beta and threshold
            args = (*args, *defaults[len(args) - 1 :])
        if name in MOVES and not any(varying[len(first) :]):
            places = [self.places_of(x) for x in first]
            moved = op(places if first is args[0] else places[0], *args[1:], **kwargs or {})
            pairs = zip(result, moved, strict=True) if type(result) is list else [(result, moved)]
            self.places |= {id(own): (own, at.contiguous()) for own, at in pairs}
        elif name == "_to_copy" and result.dtype in (torch.float32, torch.int64):
            x = self.operand(args[0], result.shape, "i")
            self.each(result, x if result.is_floating_point() else f"truncf({x})")
        elif name in FORMULAS and not kwargs and self.fit(FORMULAS[name], args):
            operands = [self.operand(x, result.shape, "i") for x in args]
            self.each(result, FORMULAS[name].format(*operands))
        elif name == "addmm" and varying == [False, True, False] and len(result) == 1:
            self.product(result, *args)
        elif name == "native_layer_norm" and args[0].numel() == args[0].shape[-1]:
            self.layer_norm(result[0], args[0], *args[2:])
        elif name in ("argmax", "_log_softmax") and args[1:2] in ((-1,), (args[0].dim() - 1,)):
            self.by_rows(result, args[0], name == "argmax")
        else:
            raise UserError(
                f"--export to C knows the layers of sackit's own actors, and this one uses {name}. "
                "Export it to .onnx instead."
            )
        return result

    def fit(self, formula: str, args: Any) -> bool:
        """Returns whether `args` has a value for each of the formula's operands, and no more."""
        operands = set(re.findall(r"\d}", formula))
        return len(args) == len(operands) and all(x is not None for x in args)

    def places_of(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self.places:
            constant = tensor.clone()
            self.each(constant, self.operand(tensor, tensor.shape, "i"))
            tensor = constant
        return self.places[id(tensor)][1]

    def operand(self, value: Any, shape: Any, index: str) -> str:
        """Returns the C for element `index` of `value`, broadcast to `shape` and flattened."""
        if id(value) not in self.places:
            numbers = torch.as_tensor(value).detach().float().expand(shape).flatten().tolist()
            texts = [f"{np.float32(x)!s}f".replace("inff", "INFINITY") for x in numbers]
            if len(set(texts)) == 1:
                return f"({texts[0]})"
            return f"{self.table('float', texts)}[{index}]"
        places = self.places[id(value)][1].expand(shape).flatten().tolist()
        self.reads.update(places)
        if places and places == list(range(places[0], places[0] + len(places))):
            return f"v[{places[0]} + {index}]"
        return f"v[{self.table('long', list(map(str, places)))}[{index}]]"

    def table(self, kind: str, texts: list[str]) -> str:
        name = f"table{len(self.tables)}"
        lines = "".join(f"    {', '.join(texts[i : i + 6])},\n" for i in range(0, len(texts), 6))
        self.tables[name] = f"static const {kind} {name}[{len(texts)}] = {{\n{lines}}};"
        return name

    def emit(self, result: Tensor, code: str) -> None:
        """Records a statement, whose `code` must put the result at the end of `v`."""
        writes = range(self.size, self.size + result.numel())
        self.places[id(result)] = result, torch.tensor(writes, dtype=torch.long).view(result.shape)
        self.statements.append(Statement(code, self.reads, writes))
        self.size = writes.stop
        self.reads = set()

    def each(self, result: Tensor, formula: str) -> None:
        loop = f"for (int i = 0; i < {result.numel()}; i++)"
        self.emit(result, f"{loop} v[{self.size} + i] = {formula};")

    def product(self, result: Tensor, bias: Tensor, x: Tensor, weight: Tensor) -> None:
        inputs, outputs = weight.shape
        operands = {
            "x": self.operand(x, x.shape, "i"),
            "weight": self.operand(weight.T, (outputs, inputs), f"j * {inputs}L + i"),
            "bias": self.operand(bias, result.shape, "j"),
        }
        self.emit(
            result, PRODUCT.format(inputs=inputs, outputs=outputs, start=self.size, **operands)
        )

    def layer_norm(self, result: Tensor, x: Tensor, weight: Any, bias: Any, eps: float) -> None:
        values = {
            "x": x,
            "weight": 1 if weight is None else weight,
            "bias": 0 if bias is None else bias,
        }
        operands = {name: self.operand(value, x.shape, "i") for name, value in values.items()}
        self.emit(result, LAYER_NORM.format(size=x.numel(), start=self.size, eps=eps, **operands))

    def by_rows(self, result: Tensor, x: Tensor, only_place: bool) -> None:
        size = x.shape[-1]
        element = self.operand(x, x.shape, f"j * {size} + @")
        names = {
            "size": size,
            "start": self.size,
            "x": element.replace("@", "i"),
            "at_best": element.replace("@", "best"),
        }
        last = f"v[{self.size} + j] = best;" if only_place else LOG_SOFTMAX.format(**names)
        self.emit(result, LARGEST.format(rows=x.numel() // size, result=last, **names))

    def function(self, head: str, guard: str, outputs: dict[str, Tensor]) -> str:
        """Returns the C function with its tables, without the statements that no output needs."""
        code = [
            f"for (int i = 0; i < {x.numel()}; i++) {name}[i] = {self.operand(x, x.shape, 'i')};"
            for name, x in outputs.items()
        ]
        for statement in reversed(self.statements):
            if not self.reads.isdisjoint(statement.writes):
                code = [statement.code, *code]
                self.reads = self.reads | statement.reads
        lines = [f"float v[{self.size}];", guard, *code, "return 0;"]
        body = "\n".join(lines).replace("\n", "\n    ")
        tables = [self.tables[name] for name in dict.fromkeys(re.findall(r"table\d+", body))]
        return "\n\n".join([*tables, f"{head}\n{{\n    {body}\n}}\n"])


def comment(lines: list[str]) -> str:
    """Returns the lines as a C comment.

    They are escaped, so a user's text cannot end it, begin another, or make a trigraph or new line.
    """
    texts = (json.dumps(line)[1:-1].replace('\\"', '"') for line in lines)
    safe = (re.sub(r"[*?]", lambda mark: f"\\x{ord(mark[0]):x}", text) for text in texts)
    return "/*\n" + "".join(f" * {text}.\n" for text in safe) + " */\n"


def write_c(model: Standalone, path: Path, source: str) -> None:
    """Writes the C file and the header beside it. `source` says where the policy came from."""
    if model.task.images:
        raise UserError("--export to C takes vectors, and this policy sees images. Use .onnx.")
    prefix = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    if re.match(r"[\d_]", prefix):  # C forbids or reserves such names
        prefix = f"policy_{prefix}"
    inputs = dict(zip(["observation", "state"], model.examples(1), strict=False))
    translator = Translator()
    for name, example in inputs.items():
        translator.each(example, f"{name}[i]")
    with torch.no_grad(), translator:
        outputs = dict(zip(["action", "state"], model(*inputs.values()), strict=False))
    state = ", float *state" if model.state_size else ""
    head = f"int {prefix}_act(const float *observation, float *action{state})"
    words = interface(model) | duties(model.task)
    about = [f"A policy for {model.task.name}, exported by sackit from {source}"]
    for key, meaning in words.items():
        unbatched = re.sub(r"^[a-z0-9]+ .batch(, )?", "[", meaning).replace("[]", "[1]")
        about.append(f"{key}: {unbatched}")
    about += [NOT_FINITE, f"A call takes about {4 * translator.size} bytes of stack"]
    sizes = [
        f"{prefix}_{name}_size".upper() + f" {x.numel()}" for name, x in (inputs | outputs).items()
    ]
    declaration = f'#ifdef __cplusplus\nextern "C"\n#endif\n{head};'
    header = [
        f"#ifndef {prefix.upper()}_POLICY_H\n#define {prefix.upper()}_POLICY_H",
        "\n".join(f"#define {size}" for size in sizes),
        declaration,
        "#endif\n",
    ]
    includes = "".join(f"#include <{name}.h>\n" for name in ("math", "stdint", "string"))
    guard = GUARD.format(inputs=inputs["observation"].numel(), actions=outputs["action"].numel())
    code = f"{includes}\n{declaration}\n\n{translator.function(head, guard, outputs)}"
    write_text(path, comment(about) + code)
    write_text(path.with_suffix(".h"), comment(about) + "\n\n".join(header))
