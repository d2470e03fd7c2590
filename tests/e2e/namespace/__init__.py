"""The namespace backend: its set-up, privileges and seccomp filter."""
