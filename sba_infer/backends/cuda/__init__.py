"""All that touches an NVIDIA GPU. Each library is imported only when a back end needs it."""
