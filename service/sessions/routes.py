"""HTTP routes for sessions."""

from fastapi import APIRouter

router = APIRouter(tags=["sessions"])
