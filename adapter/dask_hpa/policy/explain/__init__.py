"""Why a group has its size, in words."""
