"""The errors that users are meant to read."""


class CnvscaleError(Exception):
    """A fault in the input or the surroundings. The message names the file, the cause and the cure."""


class DamagedStoreError(CnvscaleError):
    """Something in the store is not what its completion record says."""


class SamplesFailedError(CnvscaleError):
    """Some samples failed. The others are finished, and `cnvscale.open` gives their results."""

    def __init__(self, failures: dict[str, str]) -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        return "\n".join(
            f"{name} failed: {message.removeprefix(name + ': ')}" for name, message in self.failures.items()
        )
