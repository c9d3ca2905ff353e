"""What an operator can configure."""

from pydantic import PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from .limits import ServerLimits


class Settings(BaseSettings):
    """A field that is not passed is read from the environment: NABLASCOPE_BATCH_WORKERS, NABLASCOPE_LIMITS_LAYERS."""

    model_config = SettingsConfigDict(
        env_prefix="NABLASCOPE_", env_nested_delimiter="_", env_nested_max_split=1, frozen=True
    )

    limits: ServerLimits = ServerLimits()
    interactive_workers: PositiveInt = 3
    batch_workers: PositiveInt = 2
    training_workers: PositiveInt = 2
    queue_length: PositiveInt = 200
    """The number of requests that may wait for each pool."""
    buffer_bytes: PositiveInt = 400_000_000
    """The total size of the request bodies, unsent responses and training states in the server process."""
    stall_seconds: PositiveFloat = 30
    """The timeout for a client to send or receive one chunk of a body."""
