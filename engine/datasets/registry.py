"""The registry of built-in datasets."""

from typing import Annotated

from pydantic import Field

from .images import Digits, Shapes
from .noise import Noise
from .points import Spirals, Xor
from .sentences import NextToken, Sentence
from .signals import Adding, Sine
from .tokens import Remember, Reverse

AnyDataset = Annotated[
    Noise | Xor | Spirals | Digits | Shapes | Sentence | NextToken | Sine | Remember | Adding | Reverse,
    Field(discriminator="task"),
]
