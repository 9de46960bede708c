#pragma once

// The codecs of metadata files. These throw std::exception for damaged input, or for output past the limit.

#include <string>
#include <string_view>

namespace firn::iceberg {

// `codec` is any name that the Avro specification has.
std::string DecompressAvroBlock(std::string_view codec, std::string_view block);
std::string DeflateAvroBlock(std::string_view bytes);

// Bytes that do not start as gzip does come back as they are.
std::string GunzipIfCompressed(std::string bytes);

}  // namespace firn::iceberg
