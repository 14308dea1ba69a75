"""The gRPC protocol: generated stubs (`make stubs`), and what both ends of a connection share."""
