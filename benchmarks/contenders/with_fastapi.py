"""implicit behind FastAPI. The handler is async, which spares it FastAPI's slower pool of threads."""

import os

from fastapi import FastAPI

from benchmarks.contenders import matrix_of
from benchmarks.contenders.with_implicit import with_factors

app, seen, model = FastAPI(), matrix_of(os.environ["LOG"]), with_factors(os.environ["FACTORS"])


@app.get("/v1/recommend")
async def recommend(user: int, k: int = 10) -> dict:
    items, scores = model.recommend(user, seen[user], N=k)
    pairs = zip(items.tolist(), scores.tolist(), strict=True)
    return {"items": [{"item_id": item, "score": score} for item, score in pairs]}
