"""What only exporters need. It is imported late, because marking a function loads torch's whole compiler."""

import torch

from .plain import build_tables

constant_tables = torch.compiler.assume_constant_result(build_tables)
