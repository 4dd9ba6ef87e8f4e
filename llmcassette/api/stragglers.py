"""To be deleted."""


def busy_threads() -> object:
    return None


class Stragglers:
    def note(self, *_: object) -> None:
        return None
