"""The back end: a recording's operations as machine code for this CPU, through LLVM.

operations.py   what each of torch's operations is, in the terms of expressions.py
kernels.py      the two kinds of kernel: a loop nest, and a matrix product
bfloat16.py     packs the operands of a product, for --precision bf16
winograd.py     halves the multiplications of large 3x3 convolutions
inlining.py     computes cheap values again, in place of storing them
fusion.py       joins kernels, so that values stay in registers
loop_code.py, product_code.py   a kernel as LLVM IR, with explicit vectors
compiler.py                     IR to machine code, once
segment.py, team.py             kernels in a row, shared out to threads
"""
