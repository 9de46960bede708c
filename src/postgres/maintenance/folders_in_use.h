#pragma once

// A database that was made from a template points at the template's folders, and may outlive it. So only all databases
// together can tell that a folder is out of use. Each is asked by a short-lived background worker.

#include <set>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// The folders of the committed tables of every database, and of the dropped ones that wait to be deleted. Throws Error
// if a database cannot be asked.
std::set<std::string> FoldersInUse();

// The worker's side.
void SendFoldersInUse(Datum segment);

}  // namespace firn
