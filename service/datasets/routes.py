"""HTTP routes for datasets."""

from fastapi import APIRouter

router = APIRouter(tags=["datasets"])
