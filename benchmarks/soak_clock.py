"""A clock that the soak can step for the system under test, leaving the machine's own alone."""

import struct

# Python imports a module of this name as it starts, so every role gets the stepped clock.
_SITECUSTOMIZE = """
import mmap, pathlib, struct, time

with open(pathlib.Path(__file__).with_name("offset"), "rb") as file:
    offset = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
true_time = time.time
time.time = lambda: true_time() + struct.unpack_from("d", offset)[0]
"""


class SteppedClock:
    def __init__(self, folder):
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._offset = folder / "offset"
        self._offset.write_bytes(bytes(8))
        self.env = {"PYTHONPATH": str(folder)}

    def set_ahead_by(self, seconds):
        with self._offset.open("r+b") as file:
            file.write(struct.pack("d", seconds))
