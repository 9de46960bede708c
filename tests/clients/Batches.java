// Does to the table in args[1] what an application would through JDBC, and prints all that it sees.

import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

public class Batches {
  public static void main(String[] args) throws SQLException {
    try (Connection connection = DriverManager.getConnection(args[0])) {
      connection.setAutoCommit(false);
      insert(connection, args[1]);
      change(connection, args[1]);
      failHalfway(connection, args[1]);
      read(connection, args[1]);
    }
  }

  static void insert(Connection connection, String table) throws SQLException {
    String sql = "INSERT INTO " + table + " (n, name, price, at, data) VALUES (?, ?, ?, ?, ?)";
    try (PreparedStatement insert = connection.prepareStatement(sql)) {
      for (int i = 1; i <= 20_000; i++) {
        insert.setInt(1, i);
        insert.setString(2, i % 10 == 0 ? null : "name '" + i);
        insert.setBigDecimal(3, BigDecimal.valueOf(i, 2));
        insert.setObject(4, OffsetDateTime.ofInstant(Instant.ofEpochSecond(i * 60L, 1000), ZoneOffset.UTC));
        insert.setBytes(5, new byte[] {0, (byte) i});
        insert.addBatch();
        if (i % 5000 == 0) System.out.println("inserted " + insert.executeBatch().length);
      }
    }
    connection.commit();
  }

  static void change(Connection connection, String table) throws SQLException {
    for (String sql : List.of("UPDATE %s SET price = -price WHERE n = ?", "DELETE FROM %s WHERE n / 2 = ?",
        "INSERT INTO %s (n) VALUES (?)")) {
      try (PreparedStatement change = connection.prepareStatement(sql.formatted(table), new String[] {"id"})) {
        for (int i = 0; i < 12; i++) {
          change.setInt(1, i * 1000);
          change.addBatch();
        }
        System.out.println("changed " + Arrays.toString(change.executeBatch()));
        print(change.getGeneratedKeys(), true);
      }
    }
    connection.commit();
  }

  static void failHalfway(Connection connection, String table) throws SQLException {
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " (n) VALUES (?)")) {
      for (Integer n : Arrays.asList(-1, null, -2)) {
        insert.setObject(1, n, Types.INTEGER);
        insert.addBatch();
      }
      insert.executeBatch();
    } catch (BatchUpdateException error) {
      System.out.println("failed with " + error.getSQLState());
      connection.rollback();
    }
  }

  static void read(Connection connection, String table) throws SQLException {
    try (PreparedStatement query = connection.prepareStatement("SELECT * FROM " + table + " WHERE n > ? ORDER BY id")) {
      query.setFetchSize(1000);
      for (int from : new int[] {-9, 19_990, 19_991, 19_992, 19_993, 19_994, 19_995}) { // The last ones come in binary.
        query.setInt(1, from);
        print(query.executeQuery(), false);
      }
    }
    try (ResultSet columns = connection.getMetaData().getColumns(null, "public", table, "%")) {
      while (columns.next()) System.out.println(columns.getString("COLUMN_NAME") + " " + columns.getInt("DATA_TYPE"));
    }
  }

  static void print(ResultSet rows, boolean sorted) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      Object[] values = new Object[rows.getMetaData().getColumnCount()];
      for (int i = 0; i < values.length; i++) values[i] = rows.getObject(i + 1);
      lines.add(Arrays.deepToString(values));
    }
    if (sorted) Collections.sort(lines);
    lines.forEach(System.out::println);
  }
}
