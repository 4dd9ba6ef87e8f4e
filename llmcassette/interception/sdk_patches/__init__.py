"""Changes to particular SDKs: their back-off, their cloud credentials, and working beside respx.

No promise depends on these. If one cannot be applied, replay is slower or needs credentials, but nothing goes live.
"""
