"""TextWorldExpress (Jansen and Côté, 2023): eight text games on one fast simulator."""
