"""Your own action: one decorated function, then its name in a path."""

from pathlib import Path

from PIL import ImageFilter

from situ_agent import Scene, Situ, View, action


@action
async def sharpen(view: View, scene: Scene) -> View:
    """Sharpen the view, for soft lettering."""
    return view.filtered(lambda image: image.filter(ImageFilter.UnsharpMask(3))).describe(
        "The picture was sharpened."
    )


situ = Situ(paths=["direct", "zoom+sharpen"])
result = situ.ask(Path(__file__).with_name("wine.jpg"), "What is stuck in the top of the wine bottle?")
print(f"Answer: {result.answer} (from {result.path})")
