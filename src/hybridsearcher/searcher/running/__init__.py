"""Carrying out an operation's steps, blocking or on an event loop, within its deadline."""
