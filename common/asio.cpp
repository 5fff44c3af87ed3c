// The one compiled copy of Boost.Asio and Boost.Process.
#include <boost/asio/impl/src.hpp>
#include <boost/process/v2/src.hpp>
