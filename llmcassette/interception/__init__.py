"""Gets between an application and the network, by patching the libraries that it has imported.

`transports` hand each HTTP request to the route. The `backstop` refuses what no transport saw. `sdk_patches` adapt a
few SDKs to replay. Patches stay for the life of the process and do nothing outside a block, because lifting them could
let a late task go live.
"""
