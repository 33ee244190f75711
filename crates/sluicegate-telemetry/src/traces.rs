//! OpenTelemetry spans that follow the MCP semantic conventions, exported through the guarded
//! client.

use bytes::Bytes;
use http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderInjector, HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use sluicegate::egress::{Client, ClientBuilder, Url};
use sluicegate::{Explain, Observed, Result};
use std::collections::HashMap;
use std::time::Duration;
use tokio::runtime::Handle;

#[derive(Clone)]
pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    pub(crate) fn new(service: &str, endpoint: &str, settings: ClientBuilder) -> Result<Self> {
        let client = settings
            .allow_origin(endpoint)
            .timeout(Duration::from_secs(3))
            .max_bytes(1 << 20)
            .build()?;
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(format!("{}/v1/traces", endpoint.trim_end_matches('/')))
            .with_http_client(GuardedExport(client, Handle::try_current()?))
            .build()
            .explain("cannot set up the OTLP exporter")?;
        let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| service.to_owned());
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(Resource::builder().with_service_name(service).build())
            .build();
        Ok(Self { tracer: provider.tracer("sluicegate"), provider })
    }

    /// Starts a request's span. Also returns the headers that continue its trace in upstream
    /// requests.
    pub(crate) fn begin(&self, request: &Observed<'_>) -> (Context, HeaderMap) {
        let fields = ["traceparent", "tracestate"].into_iter().zip(request.trace);
        let carrier: HashMap<_, _> = fields
            .filter_map(|(name, value)| {
                Some((name.to_owned(), value.filter(|value| value.len() <= 512)?.to_owned()))
            })
            .collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);

        let mut attributes = vec![
            KeyValue::new("mcp.method.name", request.method.to_owned()),
            KeyValue::new("mcp.protocol.version", request.revision.as_str()),
            KeyValue::new("network.transport", if request.over_http { "tcp" } else { "pipe" }),
        ];
        let key = match request.method {
            "tools/call" => "gen_ai.tool.name",
            "prompts/get" => "gen_ai.prompt.name",
            _ => "mcp.resource.uri",
        };
        if let Some(item) = request.item {
            attributes.push(KeyValue::new(key, item.to_owned()));
        }
        if request.method == "tools/call" {
            attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
        }
        if let Some(id) = request.id {
            attributes.push(KeyValue::new("jsonrpc.request.id", crate::audit::id_text(id)));
        }
        let name = match request.item.filter(|_| request.method != "resources/read") {
            Some(item) => format!("{} {item}", request.method),
            None => request.method.to_owned(),
        };
        let span = self
            .tracer
            .span_builder(name)
            .with_kind(SpanKind::Server)
            .with_attributes(attributes)
            .start_with_context(&self.tracer, &parent);
        let (context, mut headers) = (parent.with_span(span), HeaderMap::new());
        TraceContextPropagator::new().inject_context(&context, &mut HeaderInjector(&mut headers));
        (context, headers)
    }

    pub(crate) fn flush(&self) {
        _ = self.provider.force_flush();
    }
}

pub(crate) fn end(context: &Context, outcome: &'static str, error_code: Option<i32>) {
    let span = context.span();
    if let Some(code) = error_code {
        span.set_attribute(KeyValue::new("rpc.response.status_code", code.to_string()));
    }
    if !matches!(outcome, "ok" | "input_required" | "cancelled") {
        span.set_attribute(KeyValue::new("error.type", outcome));
        span.set_status(Status::error(outcome));
    }
    span.end();
}

/// Sends the exporter's requests through the guarded client. The exporter's thread has no tokio
/// runtime, so each request is spawned on the server's.
#[derive(Debug)]
struct GuardedExport(Client, Handle);

#[async_trait::async_trait]
impl HttpClient for GuardedExport {
    async fn send_bytes(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let request = self
            .0
            .request(head.method, Url::parse(&head.uri.to_string())?)
            .headers(head.headers)
            .body(body);
        let sent = self.1.spawn(async move {
            let reply = request.send().await?;
            Ok::<_, HttpError>(
                http::Response::builder().status(reply.status()).body(reply.bytes().await?)?,
            )
        });
        sent.await?
    }
}
