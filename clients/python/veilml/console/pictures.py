"""Plots as SVG whose text stays text, so that the browser draws it, in any script that it has a font for."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from werkzeug import Response

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Matplotlib styles its shapes inline, and embeds a cloud of points as an image.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
_DRAWING = threading.Lock()  # matplotlib is not thread-safe


def response(draw: Callable[[], "Figure"], scale: float = 0.8) -> Response:
    import matplotlib

    with _DRAWING, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, picture = draw(), io.BytesIO()
        figure.set_size_inches(figure.get_size_inches() * scale)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(picture, format="svg", dpi=200, transparent=True)
    return Response(picture.getvalue(), mimetype="image/svg+xml", headers={"Content-Security-Policy": POLICY})
