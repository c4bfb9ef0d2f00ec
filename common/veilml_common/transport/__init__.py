"""The gRPC conventions that both ends follow: channels, errors, and lanes over a stream."""
