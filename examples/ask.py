"""One question, with its progress."""

from pathlib import Path

from situ_agent import Situ

photo = Path(__file__).with_name("wine.jpg")

for event in Situ().stream(photo, "What is stuck in the top of the wine bottle?"):
    if event.type == "located":
        print(f"{event.path} located {event.boxes}")
    elif event.type == "selected":
        print(f"Answer: {event.result.answer} (confidence {event.result.confidence:.2f})")
