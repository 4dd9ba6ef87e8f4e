"""gRPC servers on loopback, built from the SDKs' own messages. Every answer differs, so a replayed one shows."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.cloud import aiplatform_v1 as vertex
from qdrant_client import grpc as qdrant
from xai_sdk.proto import chat_pb2, chat_pb2_grpc, files_pb2, files_pb2_grpc


class _Server:
    def __init__(self):
        self.requests, self.error = [], None
        self._server = grpc.server(ThreadPoolExecutor(4))
        self.port = self._server.add_insecure_port("localhost:0")
        self.secure_port = self._server.add_secure_port("localhost:0", grpc.local_server_credentials())
        self._register(self._server)
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def _take(self, request, context):
        self.requests.append(request)
        if self.error:
            context.abort(self.error, f"Refused: {dict(context.invocation_metadata()).get('authorization')}")
        return len(self.requests)


class Xai(_Server, chat_pb2_grpc.ChatServicer, files_pb2_grpc.FilesServicer):
    words = None  # the answer, if it is to be the same each time

    def _register(self, server):
        chat_pb2_grpc.add_ChatServicer_to_server(self, server)
        files_pb2_grpc.add_FilesServicer_to_server(self, server)

    def _answer(self, request, context):
        number = self._take(request, context)
        usage = {"prompt_tokens": 900, "completion_tokens": 40, "reasoning_tokens": 60, "total_tokens": 1000}
        if any(tool.HasField("web_search") for tool in request.tools):
            usage["server_side_tools_used"] = ["SERVER_SIDE_TOOL_WEB_SEARCH"] * 2
        envelope = {"id": f"id-{number}", "created": {"seconds": 1_700_000_000 + number}, "model": request.model}
        wants_tool = any(tool.HasField("function") for tool in request.tools) and len(request.messages) == 1
        if not wants_tool:
            return envelope, usage, [{"content": word} for word in self.words or ["Answer", " ", str(number)]]
        call = {"id": f"call_{number}", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
        return envelope, usage, [{"tool_calls": [call]}]

    def GetCompletion(self, request, context):
        envelope, usage, deltas = self._answer(request, context)
        message = {**deltas[0], "content": "".join(one.get("content", "") for one in deltas), "role": "ROLE_ASSISTANT"}
        output = {"finish_reason": "REASON_STOP", "message": message}
        return chat_pb2.GetChatCompletionResponse(**envelope, outputs=[output], usage=usage)

    def GetCompletionChunk(self, request, context):
        envelope, usage, deltas = self._answer(request, context)
        for delta in deltas:
            yield chat_pb2.GetChatCompletionChunk(**envelope, outputs=[{"delta": {**delta, "role": "ROLE_ASSISTANT"}}])
        last = {"delta": {"role": "ROLE_ASSISTANT"}, "finish_reason": "REASON_STOP"}
        yield chat_pb2.GetChatCompletionChunk(**envelope, outputs=[last], usage=usage)

    def UploadFile(self, chunks, context):
        content = b"".join(chunk.data for chunk in chunks)
        return files_pb2.File(id=f"file-{self._take(content, context)}", size=len(content))


class Vertex(_Server):
    """The SDK has messages, and no servicer."""

    def _register(self, server):
        content = (vertex.GenerateContentRequest.deserialize, vertex.GenerateContentResponse.serialize)
        handlers = {
            "GenerateContent": grpc.unary_unary_rpc_method_handler(self._generate, *content),
            "StreamGenerateContent": grpc.unary_stream_rpc_method_handler(self._stream, *content),
            "Predict": grpc.unary_unary_rpc_method_handler(
                self._predict, vertex.PredictRequest.deserialize, vertex.PredictResponse.serialize
            ),
        }
        service = "google.cloud.aiplatform.v1.PredictionService"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])

    def _said(self, request, text, **more):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **more}
        usage = {"prompt_token_count": 900, "candidates_token_count": 100, "total_token_count": 1000}
        model = request.model.rpartition("/")[2]
        return vertex.GenerateContentResponse(candidates=[candidate], usage_metadata=usage, model_version=model)

    def _generate(self, request, context):
        return self._said(request, f"Answer {self._take(request, context)}", finish_reason="STOP")

    def _stream(self, request, context):
        number = self._take(request, context)
        yield self._said(request, "Answer ")
        yield self._said(request, str(number), finish_reason="STOP")

    def _predict(self, request, context):
        response = vertex.PredictResponse()
        embeddings = {"values": [self._take(request, context), 0.5], "statistics": {"token_count": 1000}}
        vertex.PredictResponse.pb(response).predictions.add().struct_value.update({"embeddings": embeddings})
        return response


class Qdrant(_Server, qdrant.PointsServicer):
    def _register(self, server):
        qdrant.add_PointsServicer_to_server(self, server)

    def Upsert(self, request, context):
        self._take(request, context)
        self._points = request.points
        return qdrant.PointsOperationResponse(result={"operation_id": 1, "status": "Completed"}, time=0.001)

    def Query(self, request, context):
        number = self._take(request, context)
        found = [qdrant.ScoredPoint(id=one.id, payload=one.payload, score=0.1 * number) for one in self._points]
        return qdrant.QueryResponse(result=found, time=0.001 * number)
