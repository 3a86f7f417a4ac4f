//! What a command may write, and what it must keep.
