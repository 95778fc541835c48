//! Stands in for `tonic-prost-build` in etcd-client's build script, and compiles the protocol
//! files with protox so that building kubepki needs no `protoc`.

use std::error::Error;

use tonic_build::{CodeGenBuilder, manual};

/// Starts a code generation.
pub fn configure() -> Builder {
    Builder
}

/// Generates gRPC clients.
pub struct Builder;

impl Builder {
    /// Accepted for compatibility; kubepki only ever needs clients.
    pub fn build_server(self, _enable: bool) -> Self {
        self
    }

    /// Writes the messages and clients of `protos` to `OUT_DIR`.
    pub fn compile_protos(self, protos: &[&str], includes: &[&str]) -> Result<(), Box<dyn Error>> {
        let descriptors = protox::compile(protos, includes)?;
        prost_build::Config::new()
            .service_generator(Box::new(Clients))
            .compile_fds(descriptors)?;
        Ok(())
    }
}

struct Clients;

impl prost_build::ServiceGenerator for Clients {
    fn generate(&mut self, service: prost_build::Service, out: &mut String) {
        let mut described = manual::Service::builder()
            .name(&service.name)
            .package(&service.package);
        for method in &service.methods {
            let mut builder = manual::Method::builder()
                .name(&method.name)
                .route_name(&method.proto_name)
                .input_type(format!("super::{}", method.input_type))
                .output_type(format!("super::{}", method.output_type))
                .codec_path("tonic_prost::ProstCodec");
            if method.client_streaming {
                builder = builder.client_streaming();
            }
            if method.server_streaming {
                builder = builder.server_streaming();
            }
            described = described.method(builder.build());
        }
        let code = CodeGenBuilder::new()
            .build_transport(true)
            .generate_client(&described.build(), "")
            .to_string();
        // A manual service has one name, but `Kv` in Rust is `KV` on the wire.
        let on_wire = |name: &str| format!("{}.{name}", service.package);
        out.push_str(&code.replace(&on_wire(&service.name), &on_wire(&service.proto_name)));
    }
}
