"""A campaign's config: checked against the schemas, and handed on as frozen dataclasses."""
