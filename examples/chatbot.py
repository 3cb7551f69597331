"""A chatbot back end. Start it with `uvicorn examples.chatbot:app`, then:

curl -F image=@examples/wine.jpg localhost:8000/chats
curl -N --json '{"question": "What colour is the cork?"}' localhost:8000/chats/ID/questions
"""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from cachetools import LRUCache
from fastapi import FastAPI, HTTPException, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from situ_agent import Situ, SituError
from situ_agent.imaging import Photo

MAX_UPLOAD_BYTES = 50 << 20


@dataclass
class Chat:
    image: bytes
    history: list[tuple[str, str]] = field(default_factory=list)


class Turn(BaseModel):
    question: str
    options: list[str] | None = None


app = FastAPI()
situ = Situ()
chats: LRUCache[str, Chat] = LRUCache(1 << 30, getsizeof=lambda chat: len(chat.image))


@app.post("/chats")
async def upload(image: UploadFile) -> dict[str, str]:
    data = await image.read(MAX_UPLOAD_BYTES + 1)
    if len(data) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"The image is over {MAX_UPLOAD_BYTES >> 20} MB.")
    try:
        Photo.open(data)
    except SituError as error:
        raise HTTPException(422, str(error)) from None
    chat_id = secrets.token_urlsafe()
    chats[chat_id] = Chat(data)
    return {"id": chat_id}


@app.post("/chats/{chat_id}/questions")
async def ask(chat_id: str, turn: Turn) -> StreamingResponse:
    if chat_id not in chats:
        raise HTTPException(404, "No such chat. Upload an image first.")
    return StreamingResponse(progress(chats[chat_id], turn), media_type="text/event-stream")


async def progress(chat: Chat, turn: Turn) -> AsyncIterator[str]:
    """A client that disconnects cancels this, and with it the model's requests."""
    try:
        async for event in situ.astream(chat.image, turn.question, turn.options, history=chat.history):
            if event.type == "selected":
                chat.history.append((turn.question, event.result.answer))
            yield f"event: {event.type}\ndata: {event.model_dump_json()}\n\n"
    except SituError as error:
        yield f"event: error\ndata: {json.dumps({'message': str(error)})}\n\n"
