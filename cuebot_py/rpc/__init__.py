"""The gRPC services. Protobuf messages stop here."""
