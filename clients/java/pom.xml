<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>flakelease</groupId>
  <artifactId>flakelease</artifactId>
  <version>0.1.1</version>
  <name>flakelease</name>
  <description>Mints Snowflake IDs that cannot repeat, under a lease from a flakelease cluster.</description>
  <licenses>
    <license>
      <name>MIT OR Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <junit.version>5.9.2</junit.version>
    <postgresql.version>42.5.5</postgresql.version>
    <surefire.version>2.22.2</surefire.version>
    <!-- These tests need more than a JDK 11. The profile "all" runs the first three kinds too. -->
    <excludedGroups>cluster | postgres | mutation | java21</excludedGroups>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-api</artifactId>
      <version>${junit.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-engine</artifactId>
      <version>${junit.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>../..</directory>
        <targetPath>META-INF</targetPath>
        <includes>
          <include>LICENSE-*</include>
        </includes>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.10.1</version>
        <configuration>
          <showWarnings>true</showWarnings>
          <compilerArgs>
            <!-- Debian's jars name others that are not there, which "path" would report. -->
            <arg>-Xlint:all,-path</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>${surefire.version}</version>
        <configuration>
          <trimStackTrace>false</trimStackTrace>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.3.0</version>
        <configuration>
          <archive>
            <manifestEntries>
              <Automatic-Module-Name>flakelease</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.0</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- The versions in Debian's repository. It turns itself on when maven.repo.local names that. -->
    <profile>
      <id>debian</id>
      <activation>
        <file>
          <exists>${maven.repo.local}/org/apache/maven/plugins/maven-surefire-plugin/2.22.3</exists>
        </file>
      </activation>
      <properties>
        <junit.version>debian</junit.version>
        <postgresql.version>debian</postgresql.version>
        <surefire.version>2.22.3</surefire.version>
      </properties>
    </profile>
    <!-- What .ci/java runs. It needs the flakelease binaries and a PostgreSQL server. -->
    <profile>
      <id>all</id>
      <properties>
        <excludedGroups>java21</excludedGroups>
        <maven.compiler.failOnWarning>true</maven.compiler.failOnWarning>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.postgresql</groupId>
          <artifactId>postgresql</artifactId>
          <version>${postgresql.version}</version>
          <scope>test</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
