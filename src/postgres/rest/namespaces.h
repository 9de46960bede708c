#pragma once

#include "postgres/rest/call.h"

namespace firn {

RestResponse ListNamespaces(const RestCall& call);
RestResponse CreateNamespace(const RestCall& call);
RestResponse LoadNamespace(const RestCall& call);
RestResponse NamespaceExists(const RestCall& call);
RestResponse DropNamespace(const RestCall& call);
RestResponse UpdateNamespaceProperties(const RestCall& call);

}  // namespace firn
