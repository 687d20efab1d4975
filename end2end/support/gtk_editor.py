"""A GTK window that is all one text field, and keeps its text in /tmp/typed."""

from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_void_p, create_string_buffer
from pathlib import Path

gtk = CDLL("libgtk-3.so.0")


def make(name: str, *arguments: object) -> c_void_p:
    function = getattr(gtk, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


@CFUNCTYPE(None)
def save() -> None:
    start, end = create_string_buffer(256), create_string_buffer(256)
    gtk.gtk_text_buffer_get_bounds(text, byref(start), byref(end))
    typed = make("gtk_text_buffer_get_text", text, byref(start), byref(end), 1)
    Path("/tmp/typed").write_bytes(c_char_p(typed.value).value or b"")


gtk.gtk_init(None, None)
window, view = make("gtk_window_new", 0), make("gtk_text_view_new")
text = make("gtk_text_view_get_buffer", view)
gtk.g_signal_connect_data(text, b"changed", save, None, None, 0)
gtk.gtk_container_add(window, view)
gtk.gtk_window_set_title(window, b"GTK editor")
gtk.gtk_window_maximize(window)
gtk.gtk_widget_show_all(window)
gtk.gtk_main()
