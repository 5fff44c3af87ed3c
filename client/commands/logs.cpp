#include "client/logs.h"

#include <unistd.h>

#include "client/cli.h"
#include "client/exit_codes.h"

namespace heddle::client {

void add_log_commands(Cli& cli) {
  auto& id = cli.root().keep<std::string>("last");
  cli.command(cli.root().command("app"), "logs", "Print what its containers wrote", "heddle app logs last",
              [&] {
                const auto applications = open_applications(cli.cluster());
                copy_logs(*applications, applications->get(id, 0).id, STDOUT_FILENO);
                return exit_success;
              })
      .word("id", id, "An application's id, or last (the default)", false);
}

}  // namespace heddle::client
