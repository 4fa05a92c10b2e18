"""The icon on the home screen: a viewfinder, small enough for any mask that a launcher cuts."""

from PIL import Image, ImageDraw

COLOR = "#11684a"
_SIDE = 1024


def draw_icon(side: int) -> Image.Image:
    image = Image.new("RGB", (_SIDE, _SIDE), COLOR)
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((252, 252, 772, 772), radius=100, outline="white", width=52)
    pen.rectangle((422, 0, 602, _SIDE), fill=COLOR)
    pen.rectangle((0, 422, _SIDE, 602), fill=COLOR)
    pen.ellipse((422, 422, 602, 602), fill="#ffd24a")
    return image.resize((side, side), Image.Resampling.LANCZOS)
