"""Prints what any program on the desktop can learn: each key that is pressed, or each new colour of one pixel."""

import sys
import time
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, byref, c_int, c_ubyte, c_ulong, c_void_p, memmove

KEY_PRESS, ALL_CLIENTS, Z_PIXMAP = 2, 3, 2
DEVICE_EVENTS_OFFSET = 18
x11, record = CDLL("libX11.so.6"), CDLL("libXtst.so.6")
for function in (x11.XOpenDisplay, x11.XGetImage, record.XRecordAllocRange):
    function.restype = c_void_p
display = c_void_p(x11.XOpenDisplay(None))


class Intercepted(Structure):
    _fields_ = [("head", c_ulong * 3), ("kind", c_int * 2), ("data", POINTER(c_ubyte)), ("length", c_ulong)]


def watch_keys() -> None:
    letters = {code: x11.XkbKeycodeToKeysym(display, code, 0, 0) for code in range(8, 256)}

    @CFUNCTYPE(None, c_void_p, POINTER(Intercepted))
    def heard(_, intercepted) -> None:
        event = intercepted.contents
        if not event.length:
            print("listening", flush=True)
        elif event.data[0] == KEY_PRESS and letters[event.data[1]] < 128:
            print(chr(letters[event.data[1]]), end="", flush=True)

    wanted = c_void_p(record.XRecordAllocRange())
    memmove(wanted.value + DEVICE_EVENTS_OFFSET, bytes([KEY_PRESS, KEY_PRESS]), 2)
    context = record.XRecordCreateContext(display, 0, byref(c_ulong(ALL_CLIENTS)), 1, byref(wanted), 1)
    record.XRecordEnableContext(display, c_ulong(context), heard, None)


def watch_screen() -> None:
    root, last = c_ulong(x11.XDefaultRootWindow(display)), None
    for _ in range(6000):
        image = c_void_p(x11.XGetImage(display, root, 300, 800, 1, 1, c_ulong(0xFFFFFF), Z_PIXMAP))
        colour = f"{x11.XGetPixel(image, 0, 0):06x}"
        if colour != last:
            print(last := colour, flush=True)
        time.sleep(0.05)


{"keys": watch_keys, "screen": watch_screen}[sys.argv[1]]()
