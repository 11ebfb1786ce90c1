"""Bound the alerts of a storm, without letting many small black holes hide a large one."""

PER_SIZE_CLASS = 200


class StormGuard:
    """Each power of two of cluster size has its own allowance: of open alerts, and of new ones."""

    def __init__(self) -> None:
        self._open = [0] * 33
        self._recent = [0] * 33

    def _has_room(self, size_class: int) -> bool:
        return max(self._open[size_class], self._recent[size_class]) < PER_SIZE_CLASS

    def admit(self, size: int) -> bool:
        size_class = size.bit_length()
        if not self._has_room(size_class):
            return False
        self._open[size_class] += 1
        self._recent[size_class] += 1
        return True

    def release(self, admitted_size: int) -> None:
        self._open[admitted_size.bit_length()] -= 1

    def recover(self) -> None:
        """Allow one more new alert in each class."""
        self._recent = [max(0, count - 1) for count in self._recent]

    def smallest_admitted(self, size: int) -> int:
        """The smallest size from this one up at which an alert could open."""
        while size < 2**31 and not self._has_room(size.bit_length()):
            size = 1 << size.bit_length()
        return size

    @property
    def raging(self) -> bool:
        return max(*self._open, *self._recent) >= PER_SIZE_CLASS - 1
