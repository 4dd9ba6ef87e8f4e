"""Records and replays gRPC. Nothing here is imported until the application imports `grpc`.

Only the call object of gRPC's core is replaced or watched. All that the application touches is still grpcio's own:
interceptors, futures, iterators and errors. A call with one request goes to the route as HTTP does, and a call with a
stream of requests as a WebSocket does.
"""
