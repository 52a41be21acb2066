"""What a kind's plotting step hands to the report: `figures`, and a `section` that refers to them."""
