"""`llmcassette carry`: gets a suite green again after its requests or its names changed, with no key and no network.

No run writes to the project. New versions of files wait in a temporary folder, and a later run reads them as if they
lay in their places. Only what passed such a run strictly is written, at the very end, so an interruption loses nothing.
`migrate` stages, pairs and explains with the same modules.
"""
