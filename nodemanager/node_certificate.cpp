#include "nodemanager/node_certificate.h"

#include "common/log.h"
#include "wire/node.h"

namespace heddle::nm {

NodeCertificate::NodeCertificate(EventLoop& loop, rpc::Endpoint resourcemanager, std::string token)
    : loop_(loop),
      resourcemanager_(std::move(resourcemanager)),
      token_(std::move(token)),
      renewal_(loop, [this] { renew(); }) {
  while (!keys_.context()) {
    renew();
    loop.run_until([this] { return !client_; });
  }
}

void NodeCertificate::renew() {
  if (client_) return;
  const auto key = rpc::make_private_key();
  wire::CertifyRequest request;
  request.public_key = rpc::public_key_of(key);
  client_.emplace(loop_, resourcemanager_, token_)
      .call(wire::node_protocol::certify_node, request, {10s}, [this, key](auto& result) {
        client_.reset();
        // A node that is at work hears of a refusal on its own link, and leaves in good order.
        if (result.error && (result.error->is_outage() || keys_.context())) {
          return log::warning("cannot get a certificate, and will keep trying: {}", result.error->what());
        }
        keys_.set({result.value().certificate, key});
        config_ = result.response.config;
        renewal_.renewed(std::chrono::milliseconds(result.response.lifetime_millis));
      });
}

}  // namespace heddle::nm
