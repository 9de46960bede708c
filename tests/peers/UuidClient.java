import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.parquet.Parquet;

/**
 * Iceberg's Java library on tables whose one column is the uuid "id". The arguments are a JDBC URL and the
 * version of the catalog's schema.
 * Each line of input is a command, a table and some UUIDs, and gets a number of rows for an answer.
 */
public class UuidClient {
  public static void main(String[] arguments) throws Exception {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(new org.apache.hadoop.conf.Configuration());
    catalog.initialize("postgres", Map.of("uri", arguments[0], "warehouse", "unused", "jdbc.schema-version", arguments[1]));
    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      List<String> words = List.of(input.nextLine().split(" "));
      Table table = catalog.loadTable(TableIdentifier.of("public", words.get(1)));
      List<UUID> ids = words.stream().skip(2).map(UUID::fromString).toList();
      System.out.println(words.get(0).equals("append") ? append(table, ids) : count(table, ids));
    }
  }

  /** Writes one file for each partition, in small row groups. */
  static int append(Table table, List<UUID> ids) throws Exception {
    Map<PartitionKey, List<Record>> partitions = new HashMap<>();
    for (UUID id : ids) {
      Record row = GenericRecord.create(table.schema()).copy("id", id);
      PartitionKey key = new PartitionKey(table.spec(), table.schema());
      key.partition(row);
      partitions.computeIfAbsent(key, unused -> new ArrayList<>()).add(row);
    }
    AppendFiles append = table.newAppend();
    for (var partition : partitions.entrySet()) {
      String path = table.locationProvider().newDataLocation(UUID.randomUUID() + ".parquet");
      DataWriter<Record> writer =
          Parquet.writeData(table.io().newOutputFile(path))
              .forTable(table)
              .withPartition(partition.getKey())
              .set("write.parquet.row-group-size-bytes", "20000")
              .createWriterFunc(GenericParquetWriter::create)
              .build();
      try (writer) {
        partition.getValue().forEach(writer::write);
      }
      append.appendFile(writer.toDataFile());
    }
    append.commit();
    return ids.size();
  }

  /** Counts the rows that have one of the ids, or all rows if there is none. */
  static int count(Table table, List<UUID> ids) throws Exception {
    var filter = ids.isEmpty() ? Expressions.alwaysTrue() : Expressions.in("id", ids);
    int count = 0;
    try (var rows = IcebergGenerics.read(table).where(filter).build()) {
      for (Record row : rows) count++;
    }
    return count;
  }
}
