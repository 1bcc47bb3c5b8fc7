"""One web page of scores, with its pictures and audio inside it."""
